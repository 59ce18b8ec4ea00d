"""Clients that poll."""

import itertools
import time

PERIOD_SECONDS = 1.0


class Reader:
    """Of ten requests, six are for a study, two for 100 trials, and one each for the two lists."""

    def __init__(self, link, study, chance):
        self.link, self.latencies = link, []
        one = f"/v1/studies/{study}"
        self._paths = [one] * 6 + [f"{one}/trials?state=running"] * 2
        self._paths += ["/v1/studies", "/v1/workers"]
        chance.shuffle(self._paths)
        self._offset = chance.uniform(0, PERIOD_SECONDS)

    def run(self, stop):
        """Each time counts from when its request was due, so a slow answer cannot hide the next."""
        due = time.monotonic() + self._offset
        for path in itertools.cycle(self._paths):
            if stop.wait(due - time.monotonic()):
                return
            self.link.send("GET", path)
            self.latencies.append(time.monotonic() - due)
            due += PERIOD_SECONDS
