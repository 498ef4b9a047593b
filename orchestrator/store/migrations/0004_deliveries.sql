-- What each trigger's webhook has been sent: a hash of the signed content.
CREATE TABLE deliveries (id INTEGER PRIMARY KEY, name, digest, UNIQUE (name, digest));

CREATE INDEX deliveries_by_age ON deliveries (name, id);
