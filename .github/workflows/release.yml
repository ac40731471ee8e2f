# Fetches, validates and scores every official checkpoint, and can then upload prebuilt files. See docs/contributing.md.
name: Release
on:
  workflow_dispatch:
    inputs:
      repo:
        description: OWNER/NAME on the Hugging Face Hub. Leave it empty to publish nothing.
      models:
        description: The models to publish, as a pattern
        default: "*_lite"
permissions:
  contents: read
env:
  ORT_DISABLE_TELEMETRY: "1"
jobs:
  names:
    runs-on: ubuntu-latest
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --no-cache-dir .
      # The bundled weights were trained on pictures of val2017, so `make test-full` scores them on others.
      # Other projects' models are for other data, and stay with their owners.
      - id: list
        run: >
          python -c "import json; from zoo.registry.catalogue import manifests;
          names = {name for each in manifests() if each.url and each.is_official for name in each.models};
          print('names=' + json.dumps(sorted(names)))"
          >> "$GITHUB_OUTPUT"
  verify:
    needs: names
    runs-on: ubuntu-latest
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        name: ${{ fromJSON(needs.names.outputs.names) }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --no-cache-dir '.[torch]'
      - name: Get COCO val2017
        run: |
          for file in zips/val2017.zip annotations/annotations_trainval2017.zip; do
            curl --fail --silent --show-error --retry 3 -o part.zip "http://images.cocodataset.org/$file"
            unzip -q part.zip -d coco
          done
      - run: python weights/verify.py "$NAME" "coco/annotations/${KIND}_val2017.json"
        env:
          NAME: ${{ matrix.name }}
          KIND: ${{ startsWith(matrix.name, 'keypoint') && 'person_keypoints' || 'instances' }}
      - run: touch "$NAME"
        env:
          NAME: ${{ matrix.name }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: ${{ matrix.name }}
  # It also runs if some models failed, as when their owner's host is down, and takes only those that passed.
  publish:
    needs: verify
    if: ${{ !cancelled() && inputs.repo != '' }}
    runs-on: ubuntu-latest
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --no-cache-dir '.[torch]'
      - uses: actions/download-artifact@v4
        with:
          path: verified
          merge-multiple: true
      - run: |
          names=$(python -c "import os, zoo; print(*(name for name in zoo.list_models(os.environ['MODELS'])
          if name.endswith(('_lite', '_nano')) or os.path.exists(f'verified/{name}')), sep=',')")
          rcnn-zoo publish "$names," --repo "$REPO"
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          MODELS: ${{ inputs.models }}
          REPO: ${{ inputs.repo }}
