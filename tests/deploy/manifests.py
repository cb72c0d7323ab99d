"""Loading the files of deploy/."""

from pathlib import Path

import yaml

DEPLOY_DIRECTORY = Path(__file__).parents[2] / "deploy"


def load_documents(pattern):
    texts = [path.read_text() for path in sorted(DEPLOY_DIRECTORY.glob(pattern))]
    return [document for text in texts for document in yaml.safe_load_all(text)]


def find_manifest(kind, name):
    return next(
        document
        for document in load_documents("kubernetes/*/*.yaml")
        if document["kind"] == kind and document["metadata"]["name"] == name
    )
