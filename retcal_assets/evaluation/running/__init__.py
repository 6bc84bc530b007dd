"""Getting replies: arms are loaded, their missing cells are generated, here or on a cluster, and graded."""
