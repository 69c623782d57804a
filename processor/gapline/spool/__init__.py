"""The state directory: what must outlive the process.

A request is acknowledged once it is in the `journal`. Every so often a checkpoint puts the
budget's state in the `store` and undelivered output in the `outbox`, and empties the journal.
Recovery loads the checkpoint and replays the journal, which gives the same spans as before.
So a span that is delivered at once is written only once, and often never reaches the disk.
"""
