"""Recovers a conductivity field from measured potentials, by gradient descent through a sparse solve.

A square plate is grounded along its rim. Current enters at each electrode in turn, and the potential is read,
with noise, at all the others. The unknown is the logarithm of each cell's conductivity. A step costs one
refactor, and one solve each way for all electrodes together. It needs PyTorch, and Matplotlib to draw.
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

import cusolvepy as cs

NOISE, SMOOTHING = 1e-3, 1e-5


class Plate:
    """Finite volumes for -div(k grad u) = f on side x side cells, with a square grid of electrodes."""

    def __init__(self, side: int, electrodes: int, device: str) -> None:
        cells = np.arange(side * side).reshape(side, side)
        first = np.r_[cells[:-1].ravel(), cells[:, :-1].ravel()]  # the two cells of each inner face
        second = np.r_[cells[1:].ravel(), cells[:, 1:].ravel()]
        rim = np.r_[cells[0], cells[-1], cells[:, 0], cells[:, -1]]
        places = np.r_[first, second, first, second, rim], np.r_[first, second, second, first, rim]
        lines = ((np.arange(electrodes) + 0.5) * side / electrodes).astype(int)
        self.first, self.second, self.rim, self.electrodes = (
            torch.tensor(part, device=device) for part in (first, second, rim, cells[lines][:, lines].ravel())
        )
        self.currents = (torch.arange(cells.size, device=device)[:, None] == self.electrodes).double()
        # The order of this COO matrix's values is the one that `refactor` takes. Duplicates add up.
        uniform = self.values(torch.zeros(cells.size, dtype=torch.float64, device=device))
        self.factors = cs.sparse.cho_factor(sp.coo_array((uniform.numpy(force=True), places)), device=device)

    def values(self, field: Tensor) -> Tensor:
        k = field.exp()
        faces = 2 / (1 / k[self.first] + 1 / k[self.second])
        return torch.cat([faces, faces, -faces, -faces, 2 * k[self.rim]])

    def readings(self, field: Tensor) -> Tensor:
        self.factors.refactor(self.values(field))
        potentials: Any = self.factors.solve(self.currents)
        others = ~torch.eye(len(self.electrodes), dtype=torch.bool, device=field.device)
        return potentials[self.electrodes][others]

    def variation(self, field: Tensor) -> Tensor:
        """The total variation, rounded off so that it has a gradient. It favours flat regions."""
        return ((field[self.first] - field[self.second]).square() + 1e-4).sqrt().sum() / len(field) ** 0.5


def true_field(side: int, device: str) -> Tensor:
    """A disc that conducts well, and a bar that conducts badly."""
    y, x = (np.indices((side, side)) + 0.5) / side
    disc, bar = np.hypot(x - 0.33, y - 0.65) < 0.17, (abs(x - 0.62) < 0.22) & (abs(y - 0.28) < 0.09)
    return torch.tensor((1.0 * disc - bar).ravel(), device=device)


def check_gradient(loss: Callable[[Tensor], Tensor], field: Tensor) -> None:
    direction, step = torch.randn_like(field), 1e-6
    slope = float(torch.autograd.grad(loss(field), field)[0] @ direction)
    with torch.no_grad():
        difference = float(loss(field + step * direction) - loss(field - step * direction)) / (2 * step)
    error = abs(slope - difference) / abs(slope)
    print(f"The gradient and a finite difference differ by {error:.1e}")
    if not error < 1e-5:
        raise SystemExit("which is too much")


def draw(path: str, plate: Plate, fields: dict[str, Tensor], side: int) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7.5, 3.3), layout="constrained")
    rows, cols = np.divmod(plate.electrodes.numpy(force=True), side)
    for axes, (title, field) in zip(figure.subplots(1, 2), fields.items(), strict=True):
        image = axes.imshow(
            field.numpy(force=True).reshape(side, side), "RdBu_r", vmin=-1.2, vmax=1.2, origin="lower"
        )
        axes.plot(cols, rows, "k.", markersize=3)
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=figure.axes, label="log conductivity")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=64, help="cells along each side")
    parser.add_argument("--electrodes", type=int, default=8, help="along each side")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--picture", help="the file to draw the fields in, such as conductivity.png")
    options = parser.parse_args()
    torch.manual_seed(0)

    plate, truth = (
        Plate(options.side, options.electrodes, options.device),
        true_field(options.side, options.device),
    )
    measured = plate.readings(truth)
    measured *= 1 + NOISE * torch.randn_like(measured)

    def loss(field: Tensor) -> Tensor:
        return (plate.readings(field) / measured - 1).square().mean() + SMOOTHING * plate.variation(field)

    field = torch.zeros_like(truth, requires_grad=True)
    check_gradient(loss, field)
    optimizer = torch.optim.Adam([field], lr=0.05, betas=(0.9, 0.95))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps)
    for step in range(options.steps):
        optimizer.zero_grad()
        value = loss(field)
        value.backward()
        optimizer.step()
        schedule.step()
        if step % 50 == 0 or step == options.steps - 1:
            print(f"Step {step}: loss {value.item():.2e}")
    print(f"On {plate.factors.device}, the field is off by {(field - truth).norm() / truth.norm():.2f}")
    if options.picture:
        draw(options.picture, plate, {"True field, and electrodes": truth, "Recovered": field}, options.side)


if __name__ == "__main__":
    main()
