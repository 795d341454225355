// The program's side of the stand-in. It knows nothing of HIP. Each function sends its number, its
// argument registers and the top of its stack to the socket in FOLDER, and then obeys orders until
// one says to return. client.py has the other side.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

typedef uintptr_t Word;
enum { FRAME_WORDS = 20, CALLERS = 8 };
enum { START = -1, JOIN = -2, CALLED_BACK = -3 };  // in the place of a function's number
enum { RETURN, READ, READ_TEXT, WRITE, PRINT, CALL_BACK, BACKTRACE, EXIT };
typedef struct { Word kind, words[5]; } Order;

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t own_socket;  // plus one
static int lifeline = -1;         // for orders between calls; it closes when the process ends
static Word device;               // its number; after a fork, at first the parent's
static void *arena;               // the memory that the host and the device share

// exports.h has a line `function NAME, NUMBER` for each. They are 16 bytes apart.
extern char functions[] __attribute__((visibility("hidden")));
__asm__(".pushsection .text\n"
        ".macro function name, number\n"
        "  .globl \\name; .type \\name, @function; .p2align 4\n"
        "  \\name: endbr64; mov $\\number, %r11d; jmp enter\n"
        ".endm\n"
        ".p2align 4; functions:\n"
#include "exports.h"
        "enter: .cfi_startproc\n"
        ".irp register, r9, r8, rcx, rdx, rsi, rdi, r11\n"
        "  push %\\register; .cfi_adjust_cfa_offset 8\n"
        ".endr\n"
        "  mov %rsp, %rdi; call forward; add $56, %rsp; .cfi_adjust_cfa_offset -56; ret\n"
        ".cfi_endproc; .popsection");

static void lost(void) {
  if (errno == EFAULT) raise(SIGSEGV);  // as the real library would, given such a pointer
  fputs("wavesmith: error: the emulator has gone\n", stderr);
  _exit(1);
}

static void transfer(int to, void *data, size_t size, int sends) {
  for (char *at = data, *end = at + size; at < end;) {
    errno = 0;
    ssize_t done = sends ? send(to, at, end - at, MSG_NOSIGNAL) : recv(to, at, end - at, 0);
    if (done <= 0 && errno != EINTR) lost();
    if (done > 0) at += done;
  }
}

static void send_text(int to, const char *text) {
  Word size = strlen(text);
  transfer(to, &size, sizeof size, 1);
  transfer(to, (void *)text, size, 1);
}

static void send_backtrace(int to) {
  void *callers[CALLERS] = {0};
  backtrace(callers, CALLERS);
  for (int n = 0; n < CALLERS; n++) {
    Dl_info symbol;
    struct link_map *file;
    int is_known = callers[n] && dladdr1(callers[n], &symbol, (void **)&file, RTLD_DL_LINKMAP);
    Word offset = is_known ? (Word)callers[n] - file->l_addr : 0;
    transfer(to, &offset, sizeof offset, 1);
    send_text(to, is_known ? file->l_name : "");
  }
}

static void print(int from, FILE *stream, size_t size) {
  char *text = malloc(size);
  transfer(from, text, size, 0);
  fwrite(text, 1, size, stream);
  fflush(stream);
  free(text);
}

__attribute__((visibility("hidden"), used)) Word forward(Word *frame);

static void *call_back(void *order) {
  Word *words = ((Order *)order)->words, frame[FRAME_WORDS] = {CALLED_BACK, words[4]};
  ((void (*)(Word, Word, Word))words[0])(words[1], words[2], words[3]);
  free(order);
  return (void *)forward(frame);
}

static Word obey(int server) {
  for (Order order;;) {
    transfer(server, &order, sizeof order, 0);
    Word first = order.words[0], second = order.words[1];
    pthread_t thread;
    switch (order.kind) {
      case RETURN: return first;
      case READ: transfer(server, (void *)first, second, 1); break;
      case READ_TEXT: send_text(server, (char *)first); break;
      case WRITE: transfer(server, (void *)first, second, 0), send_text(server, ""); break;
      case PRINT: print(server, first ? stderr : stdout, second), send_text(server, ""); break;
      case BACKTRACE: send_backtrace(server); break;
      case EXIT: fflush(NULL), _exit(first);
      case CALL_BACK:
        if (pthread_create(&thread, NULL, call_back, memcpy(malloc(sizeof order), &order, sizeof order)))
          abort();
        pthread_detach(thread);
    }
  }
}

static int connected(Word *frame) {
  struct sockaddr_un address = {AF_UNIX, FOLDER "/socket"};
  int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  while (connect(server, (struct sockaddr *)&address, sizeof address))
    if (errno != EINTR) lost();
  transfer(server, frame, FRAME_WORDS * sizeof(Word), 1);
  return server;
}

static void *serve(void *unused) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  return (void *)obey(lifeline);
}

// The answer is the arena's size, with its file. The name of this library says which HIP it is.
static void start(void) {
  Dl_info self;
  dladdr(functions, &self);
  Word major = atoi(strrchr(self.dli_fname, '.') + 1), size;
  lifeline = connected((Word[FRAME_WORDS]){START, device, major, (Word)functions});
  union { struct cmsghdr header; char room[CMSG_SPACE(sizeof(int))]; } file;
  struct msghdr message = {0, 0, &(struct iovec){&size, sizeof size}, 1, &file, sizeof file};
  while (errno = 0, recvmsg(lifeline, &message, MSG_CMSG_CLOEXEC) != sizeof size)
    if (errno != EINTR) lost();
  int descriptor = *(int *)CMSG_DATA(&file.header), flags = MAP_SHARED | MAP_NORESERVE;
  arena = mmap(arena, size, PROT_READ | PROT_WRITE, flags | (arena ? MAP_FIXED : 0), descriptor, 0);
  if (arena == MAP_FAILED) perror("wavesmith: error: cannot map the device's memory"), _exit(1);
  madvise(arena, size, MADV_DONTDUMP);
  close(descriptor);
  transfer(lifeline, &arena, sizeof arena, 1);
  device = obey(lifeline);
  pthread_t thread;
  if (pthread_create(&thread, NULL, serve, NULL)) abort();
}

Word forward(Word *frame) {
  int saved = errno, server = (Word)pthread_getspecific(own_socket) - 1;
  if (server < 0) {
    pthread_mutex_lock(&starting);
    if (lifeline < 0) start();
    pthread_mutex_unlock(&starting);
    server = connected((Word[FRAME_WORDS]){JOIN, device});
    pthread_setspecific(own_socket, (void *)(Word)(server + 1));
  }
  transfer(server, frame, FRAME_WORDS * sizeof(Word), 1);
  Word result = obey(server);
  errno = saved;
  return result;
}

static void hang_up(void *server) { close((Word)server - 1); }

static void in_child(void) {
  hang_up(pthread_getspecific(own_socket));
  pthread_setspecific(own_socket, NULL);
  close(lifeline);
  lifeline = -1;
  pthread_mutex_init(&starting, NULL);
}

__attribute__((constructor)) static void prepare(void) {
  pthread_key_create(&own_socket, hang_up);
  pthread_atfork(NULL, NULL, in_child);
}
