"""One small reader for each format. Each gives a `Source`, and nothing after it knows the format."""
