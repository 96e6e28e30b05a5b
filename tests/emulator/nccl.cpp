// Stands in for NCCL. Messages are files in the working directory.
//
// Like all work, a collective is put off until something waits for it. So a sum that is started too
// early, or not waited for, gives wrong numbers. A rank's host may be waiting for another's in MPI
// meanwhile, so after a while a thread runs what is left, as a real GPU would.
//
// The collective with the number EMULATOR_HANGING_COLLECTIVE never ends, until it is aborted. With
// EMULATOR_NETWORK_FAULT it also reports a fault.
#include <nccl.h>
#include <unistd.h>

#include <thread>

#include "streams.h"

struct ncclComm {
    std::string meeting;
    int rank, ranks;
    std::map<int, int> sent, received;
    size_t collectives = 0;
    std::atomic<bool> is_hanging = false, is_closed = false;
    // Where the latest collective ends.
    CUstream stream = nullptr;
    size_t place = 0;

    std::string file_of(int from, int to, int message) {
        return meeting + "-" + std::to_string(from) + "-" + std::to_string(to) + "-" + std::to_string(message);
    }

    void send(int to, const void *values, size_t bytes) {
        std::string name = file_of(rank, to, sent[to]++), draft = name + ".draft";
        FILE *file = fopen(draft.c_str(), "w");
        REQUIRE(fwrite(values, 1, bytes, file) == bytes && !fclose(file) && !rename(draft.c_str(), name.c_str()));
    }

    void receive(int from, void *values, size_t bytes) {
        std::string name = file_of(from, rank, received[from]++);
        FILE *file;
        for (int waits = 0; !(file = fopen(name.c_str(), "r")); usleep(200)) {
            if (is_closed) return;
            REQUIRE(++waits < 500000);
        }
        REQUIRE(fread(values, 1, bytes, file) == bytes && fgetc(file) == EOF && !fclose(file) && !remove(name.c_str()));
    }

    ncclResult_t enqueue(CUstream target, std::function<void()> work) {
        LOCKED;
        REQUIRE(!is_closed);
        count(COLLECTIVES);
        static const size_t hanging = setting("HANGING_COLLECTIVE", 0);
        // NCCL runs a communicator's collectives in order, whatever their streams.
        queue(target, [=, this, hangs = ++collectives == hanging, before = stream, end = place] {
            if (before) before->run_until(end);
            for (is_hanging = hangs; hangs && !is_closed;) usleep(1000);
            if (!is_closed) work();
        });
        stream = target, place = target->queued();
        return ncclSuccess;
    }

    void catch_up_now_and_then() {
        for (size_t seen = 0; !is_closed; usleep(20000)) {
            LOCKED;
            if (stream && seen == collectives && !is_closed) stream->run_until(place);
            seen = collectives;
        }
    }

    // Each rank sends `len` terms to `root`, or if that is -1 to all, starting `stride` further on for each.
    template <class T> ncclResult_t reduce(const T *terms, size_t stride, T *sums, size_t len, int root, CUstream target) {
        LOCKED;
        require_allocated(terms, sizeof(T) * (stride * (ranks - 1) + len));
        require_allocated(sums, sizeof(T) * len);
        return enqueue(target, [=, this] {
            for (int to = 0; to < ranks; to++) {
                if (root < 0 || to == root) send(to, terms + to * stride, sizeof(T) * len);
            }
            if (root >= 0 && rank != root) return;
            memset(sums, 0, sizeof(T) * len);
            std::vector<T> arrived(len);
            for (int from = 0; from < ranks; from++) {
                receive(from, arrived.data(), sizeof(T) * len);
                for (size_t i = 0; i < len; i++) sums[i] += arrived[i];
            }
        });
    }
};

namespace {

struct Group {
    ncclComm_t link = nullptr;
    CUstream stream = nullptr;
    std::vector<std::function<void()>> sends, receipts;
};
thread_local Group *group;

void join_group(const void *values, size_t len, ncclDataType_t type, ncclComm_t link, cudaStream_t stream) {
    LOCKED;
    REQUIRE(group && type == ncclFloat32);
    require_allocated(values, 4 * len);
    group->link = link, group->stream = stream;
}

void note(const char *event) {
    if (setting("REPORT", 0)) fprintf(stderr, "emulator: NCCL %s\n", event);
}

} // namespace

ncclResult_t ncclGetVersion(int *version) { return *version = NCCL_VERSION_CODE, ncclSuccess; }
const char *ncclGetErrorString(ncclResult_t) { return "remote process exited or there was a network error"; }
const char *ncclGetLastError(ncclComm_t) { return "emulated reason"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    note("made an id");
    return sprintf(id->internal, "nccl-%d-%ld", getpid(), random()), ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *link, int ranks, ncclUniqueId id, int rank) {
    REQUIRE(rank < ranks);
    *link = new ncclComm{id.internal, rank, ranks, {}};
    std::thread(&ncclComm::catch_up_now_and_then, *link).detach();
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t link, ncclResult_t *error) {
    REQUIRE(!link->is_closed);
    return *error = link->is_hanging && setting("NETWORK_FAULT", 0) ? ncclRemoteError : ncclSuccess, ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t link) { return note("aborted"), link->is_closed = true, ncclSuccess; }
ncclResult_t ncclCommDestroy(ncclComm_t link) { return note("destroyed"), link->is_closed = true, ncclSuccess; }
ncclResult_t ncclGroupStart() { return group = new Group, ncclSuccess; }

ncclResult_t ncclGroupEnd() {
    Group ended = *group;
    delete group, group = nullptr;
    if (!ended.link) return ncclSuccess;
    return ended.link->enqueue(ended.stream, [=] {
        for (auto &send : ended.sends) send();
        for (auto &receive : ended.receipts) receive();
    });
}

ncclResult_t ncclSend(const void *values, size_t len, ncclDataType_t type, int to, ncclComm_t link, cudaStream_t stream) {
    join_group(values, len, type, link, stream);
    return group->sends.push_back([=] { link->send(to, values, 4 * len); }), ncclSuccess;
}

ncclResult_t ncclRecv(void *values, size_t len, ncclDataType_t type, int from, ncclComm_t link, cudaStream_t stream) {
    join_group(values, len, type, link, stream);
    return group->receipts.push_back([=] { link->receive(from, values, 4 * len); }), ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *own, void *sums, size_t len, ncclDataType_t type, ncclRedOp_t operation, ncclComm_t link,
                           cudaStream_t stream) {
    REQUIRE(operation == ncclSum && (type == ncclFloat32 || type == ncclFloat64));
    if (type == ncclFloat32) return link->reduce((const float *)own, 0, (float *)sums, len, -1, stream);
    return link->reduce((const double *)own, 0, (double *)sums, len, -1, stream);
}

ncclResult_t ncclReduce(const void *own, void *sums, size_t len, ncclDataType_t type, ncclRedOp_t operation, int root,
                        ncclComm_t link, cudaStream_t stream) {
    REQUIRE(operation == ncclSum && type == ncclFloat32 && root < link->ranks);
    return link->reduce((const float *)own, 0, (float *)sums, len, root, stream);
}

// Both of these are used in place, which NCCL allows only at the rank's own shard.
ncclResult_t ncclReduceScatter(const void *terms, void *sums, size_t len, ncclDataType_t type, ncclRedOp_t operation,
                               ncclComm_t link, cudaStream_t stream) {
    REQUIRE(operation == ncclSum && type == ncclFloat32 && sums == (const float *)terms + link->rank * len);
    return link->reduce((const float *)terms, len, (float *)sums, len, -1, stream);
}

ncclResult_t ncclAllGather(const void *own, void *all, size_t bytes, ncclDataType_t type, ncclComm_t link, cudaStream_t stream) {
    LOCKED;
    REQUIRE(type == ncclUint8 && own == (char *)all + link->rank * bytes);
    require_allocated(all, link->ranks * bytes);
    return link->enqueue(stream, [=] {
        for (int to = 0; to < link->ranks; to++) link->send(to, own, bytes);
        for (int from = 0; from < link->ranks; from++) link->receive(from, (char *)all + from * bytes, bytes);
    });
}
