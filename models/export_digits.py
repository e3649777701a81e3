"""Trains the digit classifier on digits that this script draws, and exports it to models/digits/.

The model takes a grey picture, float32 [1, 1, 28, 28], dark on light or light on dark, and gives the
probability of each digit. Training takes about a minute on one core.
"""

from pathlib import Path

import numpy as np
import torch
from executorch.exir import to_edge_transform_and_lower
from PIL import Image, ImageDraw
from torch import Tensor, nn

FOLDER = Path(__file__).parent / "digits"
SIDE = 28
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]

# Ways of writing each digit. A point is two figures, x and y, on a grid whose origin is at the top left.
# The pen curves through the points; "|" starts a new stroke, which is also how a corner is made.
STYLES = [
    ["40 22 15 28 49 68 75 62 40", "50 21 14 17 49 77 84 71 41", "40 23 26 49 66 63 51"],
    ["40 45 49", "22 50|50 59", "22 40|40 49|19 79", "14 50|50 59", "31 40|40 49"],
    ["12 30 60 73 46 19|19 89", "21 50 72 65 38 18 26 47 79", "11 40 61 54 19|19 48 88"],
    ["11 40 71 63 34|34 65 77 59 18", "10 70|70 34|34 65 77 49 18", "21 50 62 44|44 76 68 39 19"],
    ["60 16|16 86|60 69", "20 15|15 85|61 69", "10 14 35 74|70 79", "40 16|16 86|53 59"],
    ["70 20|20 14|14 44 75 77 49 18", "80 31|31 23|23 55 67 49 18", "70 30 22 44 66 58 29"],
    ["60 32 15 28 49 77 65 45 17", "50 23 17 39 68 76 55 36 38", "71 50 22 16 39 68 76 44 15"],
    ["10 80|80 39", "10 80|80 39|25 75", "12 10|10 70|70 55 49", "11 41 70|70 64 59"],
    ["61 40 21 23 55 77 49 17 35 63 61", "40 22 44 62 40|44 17 49 77 44", "71 40 12 45 67 49 27 45 71"],
    ["71 40 12 24 54 71|71 69", "72 50 21 13 35 64 72|72 76 59 28", "61 40 22 24 44 61|61 55 39"],
]


def curve(points: np.ndarray) -> np.ndarray:
    """A Catmull-Rom spline through the points."""
    ends = np.concatenate([points[:1], points, points[-1:]])
    a, b, c, d = (ends[i : i + len(points) - 1, None] for i in range(4))
    t = np.linspace(0, 1, 7)[:, None]
    cubic = (c - a) * t + (2 * a - 5 * b + 4 * c - d) * t**2 + (3 * (b - c) + d - a) * t**3
    return (b + cubic / 2).reshape(-1, 2)


def draw(digit: int, rng: np.random.Generator, side: int = 3 * SIDE) -> Image.Image:
    """The digit in a random hand, size and place, white on black."""
    # A point moves the same way in every stroke that has it, so corners stay joined.
    grid = np.indices((10, 10)).transpose(1, 2, 0) + rng.normal(0, 0.38, (10, 10, 2))
    angle, slant, width = rng.normal(0, 0.13), rng.normal(-0.08, 0.17), rng.uniform(0.6, 1.15)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    grid = grid @ (rotation @ np.array([[width, slant], [0, 1]])).T
    strokes = [
        curve(np.array([grid[int(x), int(y)] for x, y in stroke.split()]))
        for stroke in rng.choice(STYLES[digit]).split("|")
    ]
    low, high = np.concatenate(strokes).min(0), np.concatenate(strokes).max(0)
    size = side * rng.uniform(0.42, 0.9)
    scale, pen = size / (high - low).max(), max(2, round(size * rng.uniform(0.03, 0.2)))
    corner = (side - (high - low) * scale) * rng.beta(3, 3, 2)
    picture = Image.new("L", (side, side))
    canvas = ImageDraw.Draw(picture)
    for stroke in strokes:
        line = (stroke - low) * scale + corner
        canvas.line(line.ravel().tolist(), fill=255, width=pen)
        for point in line[:: 1 if pen > 8 else 3].tolist():
            canvas.circle(point, pen / 2 - 0.5, fill=255)
    return picture


def dataset(count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    digits = torch.arange(count) % 10
    pictures = [draw(digit, rng).resize((SIDE, SIDE), Image.Resampling.BILINEAR) for digit in digits.tolist()]
    return torch.from_numpy(np.stack(pictures)).unsqueeze(1) / 255, digits


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def block(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
            convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
            return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())

        self.features = nn.Sequential(
            block(1, 16, 5, 2), block(16, 24, 3, 2), block(24, 32, 3, 1), block(32, 48, 3, 2)
        )
        self.head = nn.Linear(48, 10)

    def logits(self, picture: Tensor) -> Tensor:
        # Ink is whatever differs from the average, so the colours of paper and pen do not matter.
        ink = (picture - picture.mean((2, 3), keepdim=True)).abs()
        ink = ink / (ink.amax((2, 3), keepdim=True) + 1e-3)
        return self.head(self.features(ink).mean((2, 3)))

    def forward(self, picture: Tensor) -> Tensor:
        return self.logits(picture).softmax(1)


def train(model: Classifier, pictures: Tensor, digits: Tensor, steps: int = 2000) -> Classifier:
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for _ in range(steps):
        batch = torch.randint(len(digits), (64,))
        noisy = pictures[batch] + torch.randn(64, 1, SIDE, SIDE) * torch.rand(64, 1, 1, 1) * 0.06
        optimiser.zero_grad()
        nn.functional.cross_entropy(model.logits(noisy), digits[batch], label_smoothing=0.02).backward()
        optimiser.step()
        schedule.step()
    return model.eval().requires_grad_(False)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    model = train(Classifier(), *dataset(30_000, rng))
    pictures, digits = dataset(1000, rng)
    print(f"{(model(pictures).argmax(1) == digits).float().mean():.1%} of 1,000 new drawings are recognised")

    program = to_edge_transform_and_lower(torch.export.export(model, (pictures[:1],))).to_executorch()
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "digits.pte").write_bytes(program.buffer)
    (FOLDER / "labels.txt").write_text("".join(f"{name}\n" for name in NAMES))
    seven = draw(7, np.random.default_rng(1), 560).resize((140, 140), Image.Resampling.LANCZOS)
    seven.point(lambda ink: 255 - ink).save(FOLDER / "seven.png", optimize=True)


if __name__ == "__main__":
    main()
