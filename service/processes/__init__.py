"""Work in child processes, which can be watched and killed: a job for the worker, a request for the API."""
