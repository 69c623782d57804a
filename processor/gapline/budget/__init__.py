"""The rules of the budget. Spans and the time go in, spans come out; nothing here does I/O.

`core.Budget` is the way in. For each run that a request touches it opens a `ledger.Ledger`, which
carries out decisions and keeps the accounts, and lets the rules decide: `admission` hands out
slots first come, first kept; `ending` shares the reserve; `sizing` holds the run to its bytes.
"""
