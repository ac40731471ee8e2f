PYTHON ?= python3
DATA ?= ../shared
PEERS ?= .peers
CONDA ?= micromamba
BIN := .venv/bin
# One thread for each test process: most tests spend their time in Python.
# glibc keeps the memory that torch frees, where it would otherwise ask the system for every large tensor anew.
KEEP_MEMORY := MALLOC_MMAP_THRESHOLD_=200000000 MALLOC_TRIM_THRESHOLD_=400000000
# Many tests start Python anew, which without bytecode would compile the package each time.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(KEEP_MEMORY) $(BIN)/pytest
IN_PARALLEL := -n auto --maxprocesses 4 --dist loadgroup
FRAMEWORKS := $(addprefix $(PEERS)/,detectron2/installed mmdetection/with-mmrotate mmrotate0/installed)
RUNTIMES := litert executorch other
PACKAGES_executorch := --editable '.[executorch,coreml]'
PACKAGES_litert := --editable '.[litert-torch]'
PACKAGES_other := tract MNN 'opencv-python-headless<5' 'tritonclient[grpc]'
SITE := 'import site; print(site.getsitepackages()[0])'
export ORT_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: accepted-configs demo test test-full test-further test-heavy test-runtimes lint bench bench-accuracy bench-costs bench-nano bench-quick bench-runtimes bench-training compatibility docs graphs oldest-torch peers web

demo: .venv/demo
	$(BIN)/rcnn-zoo export maskrcnn_resnet18_fpn_lite -o out/demo.onnx
	$(BIN)/rcnn-zoo predict out/demo.onnx zoo/validation/photos -o out/demo

test: .venv/installed
	$(PYTEST) $(IN_PARALLEL) -m "not full"

test-heavy: .venv/installed
	$(PYTEST) $(IN_PARALLEL) -m "full and not further_environment"

test-full: .venv/examples
	$(MAKE) test
	$(MAKE) test-heavy
	$(MAKE) --jobs 2 test-runtimes test-further

test-further: .venv/examples examples/node/node_modules out/cpp/detect $(PEERS)/rtsp/installed
	$(PYTEST) -m further_environment

test-runtimes: $(RUNTIMES:%=test-in-%)

test-in-%: $(PEERS)/%/installed
	OMP_NUM_THREADS=1 $(PEERS)/$*/bin/python -m pytest --basetemp $(PEERS)/$*/tmp tests/runtimes

# These runtimes' packages conflict, so each set has an environment that adds to .venv, and shares its torch.
$(RUNTIMES:%=$(PEERS)/%/installed): $(PEERS)/%/installed: .venv/installed
	$(PYTHON) -m venv $(@D)
	echo "import site; site.addsitedir('$$($(BIN)/python -c $(SITE))')" > "$$($(@D)/bin/python -c $(SITE))/base.pth"
	$(@D)/bin/pip install --quiet $$($(BIN)/pip freeze | grep '^torch==') $(PACKAGES_$*)
	touch $@

out/cpp/detect: $(wildcard examples/cpp/*) $(PEERS)/cpp/installed
	$(PEERS)/cpp/bin/cmake -S examples/cpp -B $(@D) -DCMAKE_PREFIX_PATH=$(abspath $(PEERS)/cpp)
	$(PEERS)/cpp/bin/cmake --build $(@D)

$(PEERS)/cpp/installed:
	$(CONDA) create --yes --prefix $(abspath $(@D)) --channel conda-forge 'onnxruntime-cpp=*=*cpu' cmake libjpeg-turbo nlohmann_json
	touch $@

# A later release may add a protocol that the test's configuration does not turn off.
$(PEERS)/rtsp/installed:
	$(CONDA) create --yes --prefix $(abspath $(@D)) --channel conda-forge mediamtx=1.17
	touch $@

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/installed
	$(BIN)/python benchmarks/speed.py $(DATA)

bench-accuracy: .venv/installed
	$(BIN)/python benchmarks/speed.py $(DATA) accuracy

bench-quick: .venv/installed
	$(BIN)/python benchmarks/speed.py $(DATA) quick

bench-runtimes: $(RUNTIMES:%=$(PEERS)/%/installed)
	$(BIN)/python benchmarks/edge_bounds.py $(DATA)
	$(BIN)/python benchmarks/runtimes.py $(DATA) onnx
	$(PEERS)/litert/bin/python benchmarks/runtimes.py $(DATA) tflite
	$(PEERS)/executorch/bin/python benchmarks/runtimes.py $(DATA) pte
	$(BIN)/python benchmarks/runtimes.py $(DATA) resnet50

bench-nano: .venv/installed
	$(BIN)/python benchmarks/nano.py $(DATA)

bench-costs: .venv/installed
	$(BIN)/python benchmarks/costs.py

bench-training: .venv/installed
	$(KEEP_MEMORY) $(BIN)/python benchmarks/training.py $(DATA) $(SEEDS)
	$(KEEP_MEMORY) OMP_NUM_THREADS=1 $(BIN)/python benchmarks/large_models.py $(DATA)

compatibility: .venv/installed
	$(BIN)/python benchmarks/compatibility.py

docs: .venv/installed
	$(BIN)/python docs/reference.py
	$(BIN)/zensical build --strict --clean

oldest-torch: $(PEERS)/oldest-torch/installed
	$(PEERS)/oldest-torch/bin/python tests/hub/oldest_torch.py

$(PEERS)/oldest-torch/installed:
	$(CONDA) create --yes --prefix $(abspath $(@D)) --channel conda-forge 'pytorch=2.7.*=cpu*' torchvision pyyaml safetensors
	touch $@

graphs: .venv/installed
	PYTHONPATH=tests $(BIN)/python weights/graphs/build.py
	PYTHONPATH=tests $(BIN)/python -m mini_model.make template

peers: .venv/installed $(FRAMEWORKS)
	PYTHONPATH=tests $(BIN)/python tests/peers/compare.py $(PEERS) $(DATA) $(ARGS)

accepted-configs: .venv/installed $(FRAMEWORKS)
	$(BIN)/python tests/peers/accepted_configs.py $(PEERS) $(ARGS)

# The packages from pip serve DensePose and the backbones in the clones of `--sources`.
$(PEERS)/detectron2/installed:
	$(CONDA) create --yes --prefix $(abspath $(@D)) --channel conda-forge 'detectron2=0.6=cpu_py312*' pip
	$(@D)/bin/python -m pip install --quiet --no-deps timm==1.0.15 av opencv-python-headless
	$(@D)/bin/python -m pip install --quiet transformers==4.36.2 scipy
	touch $@

# mmpretrain, which holds the ConvNeXt, is not on conda-forge.
$(PEERS)/mmdetection/installed:
	$(CONDA) create --yes --prefix $(abspath $(@D)) --channel conda-forge mmdet=3.3.0 'mmcv=2.1.0=cpu*' torchvision pip
	$(@D)/bin/python -m pip install --quiet mmpretrain==1.2.0 'numpy<2'
	$(@D)/bin/python -m pip install --quiet --no-deps timm==0.9.16
	touch $@

# mmrotate 1.x is a set of parts for mmdetection 3, and shares its environment.
$(PEERS)/mmdetection/with-mmrotate: $(PEERS)/mmdetection/installed
	$(@D)/bin/python -m pip install --quiet --no-deps mmrotate==1.0.0rc1 e2cnn==0.2.3
	touch $@

$(PEERS)/mmrotate0/installed:
	$(CONDA) create --yes --prefix $(abspath $(@D)) --channel conda-forge 'mmcv-full=1.7.1=cpu*' torchvision 'yapf<0.40.2' 'setuptools<70' pip
	$(@D)/bin/python -m pip install --quiet mmdet==2.28.2 mmrotate==0.3.4 e2cnn==0.2.3 'numpy<2'
	touch $@

web: .venv/installed examples/web/node_modules
	$(BIN)/python examples/web/serve.py $(PORT)

examples/%/node_modules: examples/%/package-lock.json
	cd $(@D) && npm ci --ignore-scripts --no-audit --no-fund
	touch $@

.venv/examples: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev,examples]'
	touch $@

# The demo needs no development tools.
.venv/demo: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[torch]'
	touch $@

# trackers asks for opencv-python, which needs libGL and would overwrite the headless build. dev has all else that it needs.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip install --quiet --no-deps 'trackers>=2.6'
	touch $@ .venv/demo
