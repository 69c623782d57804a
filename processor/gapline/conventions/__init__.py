"""How instrumentations spell model turns and tool calls: one table for receipts and the audit."""
