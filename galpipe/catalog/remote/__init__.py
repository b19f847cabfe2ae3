"""Reading just the needed bytes of catalogs on a web server."""
