/** Bad input is exit 2 with a message, and no stack trace. */
export function expectRefusal({ code, stdout, stderr }, message) {
  expect({ code, stdout, stderr }).toEqual({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
  expect(stderr).not.toMatch(/^\s+at /m);
}
