"""Ready questions for the default schema. Each is about one entity, whose id is the parameter $id."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Question:
    kind: str  # of the entity that it is about
    cypher: str


QUESTIONS = {
    # Which customers bought this product, and at which station?
    "buyers": Question(
        "Product",
        """
        MATCH (p:Product {id: $id})<-[:traded_product]-(t:Transaction)-[:initiated_by]->(c),
              (t)-[:took_place_at]->(s:Station)
        RETURN label(c) AS kind, c.id AS customer, s.id AS station, count(*) AS purchases, max(t.date) AS last
        ORDER BY purchases DESC, customer, station
        """,
    ),
    # What else is in this product's transactions?
    "bought-with": Question(
        "Product",
        """
        MATCH (p:Product {id: $id})<-[:traded_product]-(t:Transaction)-[:traded_product]->(o:Product)
        WHERE o.id <> $id
        RETURN o.id AS product, count(*) AS together
        ORDER BY together DESC, product
        """,
    ),
    # Which products does this station sell?
    "sold-at": Question(
        "Station",
        """
        MATCH (s:Station {id: $id})<-[:took_place_at]-(t:Transaction)-[:traded_product]->(p:Product)
        RETURN p.id AS product, count(*) AS purchases, max(t.date) AS last
        ORDER BY purchases DESC, product
        """,
    ),
    # What did this customer buy, and where?
    "purchases": Question(
        "EUser",
        """
        MATCH (c:EUser {id: $id})<-[:initiated_by]-(t:Transaction)-[:traded_product]->(p:Product),
              (t)-[:took_place_at]->(s:Station)
        RETURN t.date AS date, s.id AS station, p.id AS product
        ORDER BY date DESC, product
        """,
    ),
}
