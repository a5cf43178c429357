package e2e

import (
	"os"
	"testing"

	"github.com/capg-pools/capg-pools/test/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
