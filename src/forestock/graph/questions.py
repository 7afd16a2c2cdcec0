"""Ready questions for the default schema. Each is about one entity, whose id is the parameter $id."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Question:
    about: str
    text: str
    cypher: str


_TRADE = "MATCH (p:Product {id: $id})<-[:traded_product]-(t:Transaction)"
QUESTIONS = {
    "buyers": Question(
        "Product",
        "which customers bought it, at which station",
        f"{_TRADE}-[:initiated_by]->(c), (t)-[:took_place_at]->(s:Station) "
        "RETURN label(c) AS kind, c.id AS customer, s.id AS station, count(*) AS purchases, max(t.date) AS last "
        "ORDER BY purchases DESC, customer, station",
    ),
    "bought-with": Question(
        "Product",
        "what else is in its transactions",
        f"{_TRADE}-[:traded_product]->(o:Product) WHERE o.id <> $id "
        "RETURN o.id AS product, count(*) AS together ORDER BY together DESC, product",
    ),
    "sold-at": Question(
        "Station",
        "which products it sells",
        "MATCH (s:Station {id: $id})<-[:took_place_at]-(t:Transaction)-[:traded_product]->(p:Product) "
        "RETURN p.id AS product, count(*) AS purchases, max(t.date) AS last ORDER BY purchases DESC, product",
    ),
    "purchases": Question(
        "EUser",
        "what a customer bought, and where",
        "MATCH (c:EUser {id: $id})<-[:initiated_by]-(t:Transaction)-[:traded_product]->(p:Product), "
        "(t)-[:took_place_at]->(s:Station) RETURN t.date AS date, s.id AS station, p.id AS product "
        "ORDER BY date DESC, product",
    ),
}
