"""Tables and queries in SQL databases. SQLAlchemy is imported only once a job connects."""
