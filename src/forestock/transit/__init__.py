"""Travel and lead times: from a shipment log to a distribution for each shipment."""
