package v1beta1

// Labels are Compute Engine labels. Keys and values are lower-cased before use. A key has 1 to 63
// letters, digits, '_' or '-' and starts with a letter; a value has 0 to 63 of the same.
// +kubebuilder:validation:MaxProperties=62
type Labels map[string]string

// ResourceManagerTags are Resource Manager tags, which are bound to a resource when it is created.
// +kubebuilder:validation:MaxItems=50
// +listType=atomic
type ResourceManagerTags []ResourceManagerTag

// ResourceManagerTag names an existing tag value.
type ResourceManagerTag struct {
	// ParentID is the ID of the organization or project that defines the tag.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	ParentID string `json:"parentID"`

	// Key is the short name of the tag key.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:Pattern=`^[^/]+$`
	Key string `json:"key"`

	// Value is the short name of the tag value.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:Pattern=`^[^/]+$`
	Value string `json:"value"`
}
