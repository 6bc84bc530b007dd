"""A model as a judge: what it is asked, the exam that it must pass first, and the marks that it gives."""
