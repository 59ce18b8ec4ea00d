"""What a request passes before it reaches a route.

`gate` asks `credentials` who is calling, by one of the `tokens` or `sessions`, and `permissions`
whether they may. `bodies` bounds what they send, and `headers` what a browser does with the answer.
"""
