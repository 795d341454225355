HIPCC ?= hipcc

all: program libloadable.so

main.o: main.cpp
	$(HIPCC) $(ARCHITECTURES) -std=c++17 -fPIC -MMD -c $< -o $@

program: main.o
	$(HIPCC) $^ -o $@

libloadable.so: main.o
	$(HIPCC) -shared $^ -o $@

-include main.d
