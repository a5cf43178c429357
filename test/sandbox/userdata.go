package sandbox

import (
	"maps"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

// joinToken also finds a token in the URL-encoded files of an Ignition config.
var joinToken = regexp.MustCompile(`(?:\b|%20)([a-z0-9]{6})\.([a-z0-9]{16})\b`)

// join is what a VM's user-data tells kubeadm.
type join struct {
	tokenID, tokenSecret string
	taints               []corev1.Taint
	labels               map[string]string
}

type cloudConfig struct {
	Files []struct {
		Content string `json:"content"`
	} `json:"write_files"`
}

type joinConfiguration struct {
	Kind             string `json:"kind"`
	NodeRegistration struct {
		Taints           []corev1.Taint `json:"taints"`
		KubeletExtraArgs []struct {
			Name  string `json:"name"`
			Value string `json:"value"`
		} `json:"kubeletExtraArgs"`
	} `json:"nodeRegistration"`
}

// parseJoin accepts any user-data: a token counts wherever it stands, and the rest only in a cloud-config's JoinConfiguration.
func parseJoin(userData string) join {
	j := join{labels: map[string]string{}}
	if match := joinToken.FindStringSubmatch(userData); match != nil {
		j.tokenID, j.tokenSecret = match[1], match[2]
	}
	var config cloudConfig
	if yaml.Unmarshal([]byte(userData), &config) != nil {
		return j
	}
	for _, file := range config.Files {
		for document := range strings.SplitSeq(file.Content, "\n---\n") {
			var c joinConfiguration
			// Kubeadm before v1beta4 spells kubeletExtraArgs as a map; its taints are decoded all the same.
			_ = yaml.Unmarshal([]byte(document), &c)
			if c.Kind == "JoinConfiguration" {
				j.add(c)
			}
		}
	}
	return j
}

func (j *join) add(c joinConfiguration) {
	j.taints = append(j.taints, c.NodeRegistration.Taints...)
	for _, arg := range c.NodeRegistration.KubeletExtraArgs {
		if labels, err := k8slabels.ConvertSelectorToLabelsMap(arg.Value); arg.Name == "node-labels" && err == nil {
			maps.Copy(j.labels, labels)
		}
	}
}
