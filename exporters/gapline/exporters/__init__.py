"""Where budgeted telemetry goes."""
