"""torch_export.py MODEL CLASSES CHANNELS SIDE FILE exports a model of torch_zoo, in both modes."""

import sys
from pathlib import Path

import torch
import torch_zoo
from torch.export.pt2_archive._package import package_pt2


def main() -> None:
    classes, channels, side = map(int, sys.argv[2:5])
    torch.manual_seed(0)
    model = torch_zoo.build(sys.argv[1], classes)
    images, batch = torch.zeros(2, channels, side, side), ({0: torch.export.Dim.DYNAMIC},)
    programs = {
        mode: torch.export.export(model.train(mode == "train"), (images,), dynamic_shapes=batch)
        for mode in ("train", "eval")
    }
    file = Path(sys.argv[5])
    partial = file.with_suffix(".partial.pt2")
    package_pt2(str(partial), exported_programs=programs)
    partial.replace(file)


if __name__ == "__main__":
    main()
