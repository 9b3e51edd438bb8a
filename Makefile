.PHONY: build image deploy test test-unit test-slow test-container lint format demo bench soak clean

IMAGE ?= kube-ensure:0.2.0
# `info` fails for a client that has no engine.
IMAGE_BUILDER ?= $(shell for tool in docker podman buildah; do $$tool info >/dev/null 2>&1 && echo $$tool && break; done)
NO_BUILDER = Cannot build an image: none of docker, podman and buildah is installed and answers `info`

build: node_modules/.package-lock.json
	npm run build

image:
	$(or $(IMAGE_BUILDER),$(error $(NO_BUILDER))) build $(IMAGE_FLAGS) -f deploy/Dockerfile -t $(IMAGE) .

deploy: build
	node deploy/generate.js

test: build
	npm test -- --selectProjects unit cli cluster

# Without the type declarations, which take longer to build than the rest.
test-unit: node_modules/.package-lock.json
	node build.js
	npm test -- --selectProjects unit

test-slow: build
	npm test -- --selectProjects slow oldest

# Needs Linux, root and buildah.
test-container: build
	npm test -- --selectProjects container

lint: node_modules/.package-lock.json
	npm run lint

format: node_modules/.package-lock.json
	npm run format

demo: build
	node test/demo.js

bench: build
	node test/bench/bench.js $(ARGS)

soak: build
	node test/bench/soak.js $(ARGS)

clean:
	rm -rf dist node_modules

node_modules/.package-lock.json: package-lock.json
	npm ci --ignore-scripts
