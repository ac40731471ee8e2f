"""`make accepted-configs`: the share of configurations that `rcnn-zoo info` accepts, for docs/speed.md.

    accepted_configs.py ENVIRONMENTS [LIST]

LIST is a text file with the path of a further configuration on each line.
"""

import sys
import warnings
from pathlib import Path

from official_configs import FOLDERS, folder_of, is_rcnn, trees_of

import zoo
from zoo.resolving.descriptions import describe_config


def report(title, paths):
    accepted = 0
    for path in paths:
        try:
            accepted += describe_config(path) is not None
        except zoo.ZooError as error:
            print(error, file=sys.stderr)
    print(f"{title}: {accepted} of {len(paths)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    environments = Path(sys.argv[1])
    for project in FOLDERS:
        names = [name for name, tree in trees_of(environments, project).items() if is_rcnn(name, tree)]
        report(project, [folder_of(environments, project) / name for name in names])
    for listing in sys.argv[2:]:
        report(listing, Path(listing).read_text().splitlines())
