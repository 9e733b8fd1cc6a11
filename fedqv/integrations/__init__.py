"""fedqv's aggregators in other frameworks. Each subpackage needs an extra of the same name."""
