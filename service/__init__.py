"""The REST service and the command line. The mathematics is in `kbb`."""
