package names

// Cluster identifies a Cluster.
type Cluster struct{ Namespace, Name string }

// Mark returns the ownership mark for the descriptions of the cluster's network and load balancer resources.
func (c Cluster) Mark() string { return "capg-pools:cluster=" + c.Namespace + "/" + c.Name }

// Owns reports whether description holds the cluster's mark.
func (c Cluster) Owns(description string) bool { return hasMark(description, c.Mark()) }
