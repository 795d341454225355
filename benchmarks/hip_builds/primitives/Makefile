HIPCC ?= hipcc

all: program

main.o: main.cpp
	$(HIPCC) $(ARCHITECTURES) -std=c++17 -MMD -c $< -o $@

program: main.o
	$(HIPCC) $^ -o $@

-include main.d
