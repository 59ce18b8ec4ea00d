"""Hands a study's runs to workers and takes in what they report.

`calls` answers a worker: it passes the news to `reports`, has `grants` find work, and lets `leases`
describe it. `shares` says whose turn it is, and `recalls` takes back the slots that are due to
others. `scripts` and `script_reports` do the same for users' own code. After every change, `phases`
moves the study on. Changes happen under the study's row lock, and every change to a run's state
goes through `runs`.

The statements of every call are built once, since building one takes longer than running it.
"""
