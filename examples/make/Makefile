# Links a model into a C program, as an object file. Needs occ and its Python on the PATH.
#   make && ./classify < cross.txt
PYTHON ?= python3
OCC ?= occ
OCCFLAGS ?= --target host
CFLAGS ?= -O2 -Wall -Wextra
LDLIBS += -pthread -lm

classify: classify.o shapes.o

# occ writes shapes.h together with shapes.o.
classify.o: shapes.o

%.o: %.onnx
	$(OCC) compile $< -o $@ --depfile $*.d --quiet $(OCCFLAGS)

shapes.onnx: ../make_model.py
	$(PYTHON) $<

clean:
	rm -rf classify classify.o shapes.* *.npy *.txt

.PHONY: clean
-include shapes.d
