"""Prints a benchmark's result as a ratio to its peer in the same run."""


def row(work, ours, peer, unit, target):
    """`target` is text about the ratio, such as "at least 0.8"."""
    digits = ",.4g" if max(ours, peer) < 1000 else ",.0f"
    figures = f"{ours:{digits}} beside {peer:{digits}} {unit}"
    print(f"{work}: {figures}; ratio {ours / peer:.2f} (target: {target})", flush=True)
