"""An interpreter of the PTX that occ emits, written from NVIDIA's manual."""
