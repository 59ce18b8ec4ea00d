"""All of the service's state: rows in a database, and blobs beside it.

`store` joins the two, and is the one way to change either. `database` has the transactions, on
`sqlite` or `postgresql`, and `tables` the schema. `blobs` seals the files that `shelves` keeps in a
folder or a bucket. `news` wakes those who wait for a commit.
"""
