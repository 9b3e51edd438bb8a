.PHONY: build test test-unit test-slow lint format demo bench soak clean

build: node_modules/.package-lock.json
	npm run build

test: build
	npm test -- --selectProjects unit cli cluster

# Without the type declarations, which take longer to build than the rest.
test-unit: node_modules/.package-lock.json
	node build.js
	npm test -- --selectProjects unit

test-slow: build
	npm test -- --selectProjects slow oldest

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
