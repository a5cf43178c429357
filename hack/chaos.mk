# Such as 1-50 or 3,7,20-22.
SEEDS ?= 1-50
SEEDS_AT_ONCE ?= 25

.PHONY: chaos
chaos: tools build ## Run seeded rollouts under faults; SEEDS picks them.
	rm -rf bin/chaos && mkdir bin/chaos
	CHAOS_SEEDS='$(SEEDS)' $(GO_TEST) -count=1 -timeout=0 -parallel=$(SEEDS_AT_ONCE) -v -artifacts -outputdir='$(abspath bin/chaos)' \
		./test/e2e -run '^TestPoolsConvergeUnderFaults$$'

.PHONY: test-gcp
test-gcp: ## Check Compute's behaviour in a real project, at a cost; needs TEST_GCP_PROJECT and TEST_GCP_CREDENTIALS.
	$(GO_TEST) -count=1 -timeout=90m -v ./test/gcp -run '^TestRealProject$$' -real \
		-project='$(TEST_GCP_PROJECT)' -credentials='$(abspath $(TEST_GCP_CREDENTIALS))' \
		$(if $(TEST_GCP_ZONE),-zone='$(TEST_GCP_ZONE)') $(if $(TEST_GCP_SUBNET),-subnet='$(TEST_GCP_SUBNET)')
