# Each target installs what it needs. ARGS passes flags on, as in: make bench ARGS="--workloads small"

.PHONY: run test lint bench deb

run test lint bench deb:
	@bash scripts/$@.sh $(ARGS)
