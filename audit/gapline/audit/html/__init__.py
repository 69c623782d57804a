"""The report as one page, with no script and no use of the network."""
