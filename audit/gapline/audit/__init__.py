"""What a trace can and cannot prove."""
