# Builds and validates every model of the catalogue, and uploads them. See docs/publishing.md.
name: Publish the catalogue
on:
  workflow_dispatch:
    inputs:
      repo:
        description: OWNER/NAME on the Hugging Face Hub
        required: true
permissions:
  contents: read
jobs:
  publish:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      ORT_DISABLE_TELEMETRY: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --no-cache-dir '.[torch]'
      - run: rcnn-zoo publish '*' --repo "$REPO"
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          REPO: ${{ inputs.repo }}
