"""The paper's stratified forest and its compiled kernels."""
