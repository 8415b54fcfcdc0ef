# Each target installs what it needs. ARGS passes flags on, as in: make bench ARGS="--workloads small"

.PHONY: run test lint bench soak fuzz deb

run test lint bench soak fuzz deb:
	@bash scripts/$@.sh $(ARGS)
