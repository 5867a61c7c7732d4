"""The table that the comparison prints, and the targets that it has missed."""

missed = []


def heading(text):
    print(f"\n{text}", flush=True)


def duration(seconds):
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def row(name, figure, ratio=None, target="", is_met=True):
    if not is_met:
        missed.append(name)
    verdict = f"{target}: {'met' if is_met else 'MISSED'}" if target else ""
    print(f"  {name:<44}{figure:>14}{'' if ratio is None else f'{ratio:.3f}':>9}  {verdict}".rstrip(), flush=True)


def cost(times, name, yardstick, at_most):
    """The row of a contender whose time may be at most so many times the yardstick's."""
    ratio = times.ratio(name, yardstick)
    row(name, duration(times.median(name)), ratio, f"at most {at_most} of {yardstick}", ratio <= at_most)


def yardstick(times, name):
    row(name, duration(times.median(name)))
