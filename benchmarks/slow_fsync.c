/* Stands in for a slower disk. A seccomp filter, unlike LD_PRELOAD, reaches static programs too. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

struct call {
    int listener, microseconds;
    __u64 id;
};

/* Holds each fsync and fdatasync of this thread and of what it starts. Returns a listener, or -1. */
int hold_fsyncs(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fsync, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fdatasync, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
}

static void *release(void *argument) {
    struct call *call = argument;
    struct seccomp_notif_resp answer = {.id = call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    usleep(call->microseconds);
    ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    free(call);
    return NULL;
}

/* Lets each held call go on after the delay, several at once, until no process has the filter. */
void release_fsyncs(int listener, int microseconds) {
    struct pollfd waiting = {listener, POLLIN, 0};
    while (poll(&waiting, 1, -1) < 0 || !(waiting.revents & POLLHUP)) {
        struct seccomp_notif held = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &held) == 0) {
            pthread_t thread;
            struct call *call = malloc(sizeof *call);
            *call = (struct call){listener, microseconds, held.id};
            pthread_create(&thread, NULL, release, call);
            pthread_detach(thread);
        }
    }
    close(listener);
}
