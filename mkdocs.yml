site_name: rcnn-zoo
site_dir: out/site
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
extra_css:
  - tables.css
exclude_docs: |
  *.py
  __pycache__
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start here: index.md
  - Tutorial: tutorial.md
  - How to:
      - Run a model: predicting.md
      - Common jobs: cookbook.md
      - Export my own checkpoint: own-checkpoint.md
      - Where will it run?: runtimes.md
      - Name the classes: class-names.md
      - Make a model faster: faster.md
      - Fine-tune: training.md
      - Count and measure cells: microscopy.md
      - Find objects on a map: aerial.md
      - Check data and measure accuracy: data.md
      - Download and publish: publishing.md
      - Come from torchvision: torchvision.md
      - Come from detectron2: detectron2.md
      - Come from mmdetection: mmdetection.md
  - When something goes wrong: troubleshooting.md
  - Reference:
      - Models: models.md
      - Command line: commands.md
      - Python: python.md
      - Images and video: images.md
      - Files that are in the way: files.md
      - Exported files: export.md
      - Operations: ops.md
      - Compatibility: compatibility.md
  - How it works:
      - Validation: validation.md
      - Importing: importing.md
      - Speed: speed.md
      - Architecture and settings: architecture.md
