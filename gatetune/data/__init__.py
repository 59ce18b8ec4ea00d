"""From a user's files to arrays, and from raw prediction inputs to the same arrays and back.

`prepare` hands a `Request` to a module of `tasks`, which goes through these in turn:

    readers       a file to a table, and a column to numbers, times, labels or lists
    examples      which columns are read, and which rows go to which split
    inputs        vocabularies and scalers from the training rows, and every row encoded with them
    forecasting   in place of the last two, where rows are the steps of a series

The result is a `Prepared`. Its codec goes into the bundle, and encodes inputs to predict for.
`preview` only reads a file, and guesses the study.
"""
