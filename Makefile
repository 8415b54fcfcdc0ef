# Each target installs what it needs. ARGS passes flags on, as in: make bench ARGS="--workloads small"

.PHONY: run test lint bench

run test lint bench:
	@bash scripts/$@.sh $(ARGS)
