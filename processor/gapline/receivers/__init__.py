"""OTLP receivers and the admin port."""
