"""OTLP on the wire, as JSON and in files."""
