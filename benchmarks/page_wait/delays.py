"""How long the stand-in engine and sites take."""

import math

ENGINE_S = 0.3
MEDIAN_S = 0.4
SPREAD = 0.8  # of a log-normal distribution: one page in ten takes over 1.1 s, and one in a hundred over 2.5 s
HANGING_SHARE = 0.05
HANG_S = 30  # then the site gives up, so that a contender with no timeout ends too


def page_delays(dice, count):
    return [
        HANG_S if dice.random() < HANGING_SHARE else dice.lognormvariate(math.log(MEDIAN_S), SPREAD)
        for _ in range(count)
    ]
